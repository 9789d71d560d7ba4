# worker.sh adds `name`, `workdir` and `hide`.
server: http://server:8700
broker-env: BROKER_URL
log-format: json
slots: 2
