# `docker compose up` plays the example guide, with the scoreboard at http://localhost:8080.
# docs/deployment.md explains the variables.

x-rps: &rps
  image: rps-live:local
  pull_policy: never # it is built below, and the name must never fetch a stranger's image
  init: true
  environment:
    RPS_BROKER: ${BROKER:-mqtt://broker:1883}
    RPS_USERNAME: ${RPS_USERNAME:-}
    RPS_PASSWORD: ${RPS_PASSWORD:-}
    RPS_RATE: ${RATE:-25}
    RPS_HEALTH_FILE: /tmp/connected

x-long-running: &long-running
  <<: *rps
  restart: unless-stopped
  depends_on:
    broker: { condition: service_healthy }
  healthcheck: # a role touches the file each second while it is connected and subscribed
    test: ["CMD-SHELL", "find /tmp/connected -newermt '5 seconds ago' | grep -q ."]
    interval: 2s
    retries: 3
    start_period: 30s

services:
  broker:
    image: eclipse-mosquitto:2.0.22
    restart: unless-stopped
    ports:
      - ${MQTT_ADDRESS:-127.0.0.1}:${MQTT_PORT:-1883}:1883
    volumes:
      - ${MOSQUITTO_CONFIG:-./mosquitto}:/mosquitto/config:ro
      - broker-data:/mosquitto/data
    environment:
      RPS_USERNAME: ${RPS_USERNAME:-}
      RPS_PASSWORD: ${RPS_PASSWORD:-}
    healthcheck: # log in and subscribe, as the roles are about to
      test:
        - CMD-SHELL
        - mosquitto_sub -h 127.0.0.1 -t rps/health -E -W 2 $${RPS_USERNAME:+-u "$$RPS_USERNAME" -P "$$RPS_PASSWORD"}
      interval: 2s
      retries: 3
      start_period: 30s

  move:
    <<: *long-running
    build: . # one service builds the image that all share, because parallel builds of a tag clash
    command: [consume, move]

  outcome:
    <<: *long-running
    command: [consume, outcome]

  reporter:
    <<: *long-running
    command: [report]

  web:
    <<: *long-running
    command: [web, --host, 0.0.0.0, --port, "${WEB_PORT:-8080}", --controls]
    ports:
      - 127.0.0.1:${WEB_PORT:-8080}:${WEB_PORT:-8080} # the same inside, so the logged URL is true

  simulator:
    <<: *rps
    entrypoint: [rps, produce]
    command: [/guide.txt]
    volumes:
      - type: bind
        source: ${GUIDE:-./examples/guide.txt}
        target: /guide.txt
        read_only: true
        bind: { create_host_path: false } # a wrong path is an error, not a new directory
    depends_on:
      move: { condition: service_healthy }
      outcome: { condition: service_healthy }
      reporter: { condition: service_healthy }
      web: { condition: service_healthy }

volumes:
  broker-data:
