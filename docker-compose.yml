# A farm on one host. docs/how-to/deployment.md has the steps.
name: rigci

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}

x-rigci: &rigci
  <<: *confined
  build: .
  user: rigci
  # A job's orphans must be reaped, so rigci may not be process 1.
  init: true

x-broker: &broker
  BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env, to the output of openssl rand -hex 24}@redis:6379/0

x-database: &database
  PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env, to the output of openssl rand -hex 24}

x-worker: &worker
  <<: *rigci
  command: [sh, /etc/rigci/worker.sh, start, /etc/rigci/worker.yml]
  # Each job gets a sandbox, for which Docker's defaults allow neither namespaces nor a new /proc.
  security_opt:
    ["no-new-privileges:true", seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]
  # For a fork's network.
  devices: [/dev/net/tun]
  environment: *broker
  networks: [farm]
  volumes:
    - ./deploy/compose/workers:/etc/rigci:ro
    - seats:/var/lib/rigci/seats:ro
    - work:/var/lib/rigci/work
  depends_on:
    seats: {condition: service_completed_successfully}
    server: {condition: service_healthy}
  # SIGTERM lets running jobs finish. One that is cut off later is redone elsewhere.
  stop_grace_period: 2h
  healthcheck:
    test: [CMD, sh, /etc/rigci/worker.sh, check]
    interval: 2m
    timeout: 90s

services:
  postgres:
    <<: *confined
    image: postgres:17
    user: postgres
    environment:
      POSTGRES_USER: rigci
      POSTGRES_DB: rigci
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    networks: [storage]
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, which the image opens only once it has set the database up.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, rigci]
      interval: 5s
      retries: 24

  redis:
    <<: *confined
    image: redis:7
    user: redis
    # It holds only hints, which the server sends again, so nothing is saved.
    command: [redis-server, --port, "6379", --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    networks: [farm]
    healthcheck:
      test: [CMD, redis-cli, -e, -p, "6379", ping]
      interval: 5s

  # A store for the server's `storage`: docker compose --profile s3 up --detach
  seaweedfs:
    <<: *confined
    profiles: [s3]
    image: chrislusf/seaweedfs:4.18
    user: seaweed
    entrypoint: []
    # Without a key it would let everybody in.
    command:
      - sh
      - -c
      - >-
        : "$${AWS_ACCESS_KEY_ID:?set it in deploy/s3.env}" "$${AWS_SECRET_ACCESS_KEY:?set it in deploy/s3.env}";
        exec weed server -dir=/data -ip=127.0.0.1 -master.peers=none -master.telemetry=false
        -master.volumeSizeLimitMB=1024 -volume.max=0 -s3 -s3.ip.bind=0.0.0.0 -s3.port=8333
        -s3.port.iceberg=0 "$$@"
      - weed
    environment: {WEED_MASTER_VOLUME_GROWTH_COPY_1: "1"}
    env_file: [{path: deploy/s3.env, required: false}]
    # Only its S3 port asks for the key, so jobs have no way to it.
    networks: [storage]
    volumes: ["objects:/data"]
    healthcheck:
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:8333/healthz"]
      interval: 5s
      start_period: 1m

  server:
    <<: *rigci
    command: [rigci, serve, --config, /etc/rigci/server.yml]
    environment:
      <<: [*broker, *database]
      FORWARDED_ALLOW_IPS: ${PROXY_ADDRESS:-127.0.0.1}
    # The variables that the config's `-env` keys name.
    env_file: [{path: deploy/server.env, required: false}, {path: deploy/s3.env, required: false}]
    networks: [farm, storage]
    # Only this host reaches it. Put a TLS proxy in front.
    ports: ["127.0.0.1:8700:8700"]
    volumes:
      - ./deploy/compose/server:/etc/rigci:ro
      - data:/var/lib/rigci/data
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
      seaweedfs: {condition: service_healthy, required: false}
    healthcheck:
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:8700/healthz"]
      interval: 5s
      start_period: 2m

  # Makes a name and a token for each worker that may run at once, and exits.
  seats:
    <<: *rigci
    restart: "no"
    command: [sh, /etc/rigci/seats.sh, "${WORKER_SEATS:-8}"]
    environment: *database
    networks: [storage]
    volumes:
      - ./deploy/compose/server:/etc/rigci:ro
      - seats:/var/lib/rigci/seats
    depends_on:
      server: {condition: service_healthy}

  # docker compose up --detach --scale worker=4
  worker:
    <<: *worker
    deploy: {replicas: 2}

  # The one worker for this host's USB phones: docker compose --profile phones up --detach
  phones:
    <<: *worker
    profiles: [phones]
    command: [sh, /etc/rigci/worker.sh, start, /etc/rigci/phones.yml]
    # The whole bus and not `devices`, since a phone gets a new node each time it restarts.
    device_cgroup_rules: ["c 189:* rw"]
    group_add: ["${USB_GROUP:-46}"]
    volumes:
      - ./deploy/compose/workers:/etc/rigci:ro
      - seats:/var/lib/rigci/seats:ro
      - work:/var/lib/rigci/work
      - adb-key:/home/rigci/.android
      - /dev/bus/usb:/dev/bus/usb

networks:
  farm: {}
  # Jobs have no way to the database.
  storage: {internal: true}

volumes:
  adb-key: {}
  data: {}
  database: {}
  objects: {}
  seats: {}
  work: {}
