listen: 0.0.0.0:8700
url: http://127.0.0.1:8700    # for links: change it to the address of your TLS proxy
data: /var/lib/rigci/data
database: postgresql://rigci@postgres:5432/rigci    # the password is in PGPASSWORD
broker-env: BROKER_URL
# With the profile s3:
# storage: {url: "s3://rigci", endpoint: "http://seaweedfs:8333", direct: false}
log-format: json
repos:
  # Set the variables that `-env` keys name in deploy/server.env.
  # runtime:
  #   clone: https://github.com/acme/runtime.git
  #   forge: {kind: github, repo: acme/runtime, token-env: GH_TOKEN, webhook-secret-env: GH_HOOK_SECRET}
