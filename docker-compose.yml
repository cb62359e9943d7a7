# `docker compose up` plays the example guide, with the scoreboard at http://localhost:8080.
# `docker compose up web` starts the same, idle; Ctrl-C then stops only `web`.
# docs/deployment.md explains the variables.

x-logging: &logging # each service keeps at most 30 MB
  driver: json-file
  options: { max-size: 10m, max-file: "3" }

x-rps: &rps
  image: rps-live:local
  pull_policy: never # it is built below, and must never be pulled from a registry by this name
  init: true
  logging: *logging
  environment: &environment # a change here recreates every service, so keep guides out of it
    RPS_BROKER: ${BROKER:-mqtt://broker:1883}
    RPS_USERNAME: ${RPS_USERNAME:-}
    RPS_PASSWORD: ${RPS_PASSWORD:-}
    RPS_PREFIX: ${RPS_PREFIX:-rps}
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
    image: docker.io/library/eclipse-mosquitto:2.0.22
    restart: unless-stopped
    logging: *logging
    # The image's own entrypoint does the same, but also tries to chown the read-only config.
    entrypoint:
      - sh
      - -c
      - chown -R mosquitto:mosquitto /mosquitto/data /mosquitto/log; exec "$$@"
      - entrypoint
    command: [/usr/sbin/mosquitto, -c, /mosquitto/config/mosquitto.conf]
    ports:
      - ${MQTT_ADDRESS:-127.0.0.1}:${MQTT_PORT:-1883}:1883
      # For WebSockets, if mosquitto.conf turns them on. Without WS_PORT, Docker picks a free port.
      - 127.0.0.1:${WS_PORT:-}:9001
    volumes:
      - ${MOSQUITTO_CONFIG:-./mosquitto}:/mosquitto/config:ro
      - broker-data:/mosquitto/data
    healthcheck: # it needs no password: a broker that answers "not authorized" (5) is up too
      test: ["CMD-SHELL", "mosquitto_sub -h 127.0.0.1 -t rps/health -E -W 2 || [ $$? = 5 ]"]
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
    # The server cannot see where its port is published, so this decides whether controls are on.
    entrypoint:
      - sh
      - -c
      - |
        case "$$WEB_ADDRESS" in
          127.* | ::1 | "[::1]") on_loopback=true ;;
          *) on_loopback=false ;;
        esac
        case "$${WEB_CONTROLS:-$$on_loopback}" in
          true) exec rps "$$@" --controls ;;
          false) exec rps "$$@" --no-controls ;;
          *) echo "bad WEB_CONTROLS '$$WEB_CONTROLS': expected true or false" >&2; exit 2 ;;
        esac
      - entrypoint
    command: [web, --host, 0.0.0.0, --port, "${WEB_PORT:-8080}"]
    environment:
      <<: *environment
      WEB_ADDRESS: ${WEB_ADDRESS:-127.0.0.1}
      WEB_CONTROLS: ${WEB_CONTROLS:-}
      RPS_DATA: /data
      RPS_ALLOW_HOST: ${RPS_ALLOW_HOST:-}
      RPS_ALLOW_ORIGIN: ${RPS_ALLOW_ORIGIN:-}
    volumes:
      - web-data:/data # uploaded guides, so that their runs carry on after a restart
    ports: # the same port inside, so the logged URL works
      - ${WEB_ADDRESS:-127.0.0.1}:${WEB_PORT:-8080}:${WEB_PORT:-8080}
    depends_on: # so that `up web` is the whole stack but the simulator
      broker: { condition: service_healthy }
      move: { condition: service_started }
      outcome: { condition: service_started }
      reporter: { condition: service_started }

  simulator:
    <<: *rps
    entrypoint: [rps, produce]
    command: [/guide.txt]
    stop_signal: SIGKILL # SIGTERM ends a run for good, and a killed one resumes
    environment:
      <<: *environment
      RPS_NAME: ${RPS_NAME:-default}
      RPS_RATE: ${RATE:-25}
      RPS_REPLACE: ${RPS_REPLACE:-}
    volumes:
      - type: bind
        source: ${GUIDE:-./examples/guide.txt}
        target: /guide.txt
        read_only: true
        bind: { create_host_path: false } # a wrong path is an error, not a new directory
    depends_on: # not web, or a `run` without WEB_PORT would move the scoreboard to another port
      move: { condition: service_healthy }
      outcome: { condition: service_healthy }
      reporter: { condition: service_healthy }

volumes:
  broker-data:
  web-data:
