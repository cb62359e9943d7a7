# `docker compose up` plays the example guide, with the scoreboard at http://localhost:8080.
# `docker compose up web` starts the same, idle. docs/deployment.md explains the variables.

x-logging: &logging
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
    # This replaces the image's entrypoint, which tries to chown the read-only config too. It also
    # writes the WebSocket listener that mosquitto.conf includes. Mosquitto cannot give a listener
    # its own ACL and a shared login, so the login settings are copied from port 1883.
    entrypoint:
      - sh
      - -ec
      - |
        if [ "$$(id -u)" = 0 ]; then (
          umask 077 && mkdir -p /run/websockets && cd /run/websockets
          printf '%s\n' 'listener 9001' 'protocol websockets' "acl_file $$PWD/acl" >listener.conf
          awk '$$1 == "listener" { port = $$2 + 0 }
               port == 1883 && ($$1 == "allow_anonymous" || $$1 == "password_file")
              ' /mosquitto/config/mosquitto.conf >>listener.conf
          # `topic` covers anonymous clients only. `pattern` covers all, but logs a warning.
          if grep -q password_file listener.conf; then rule=pattern; else rule=topic; fi
          echo "$$rule read #" >acl
          chown -R mosquitto:mosquitto . /mosquitto/data /mosquitto/log || true
        ) fi
        exec "$$@"
      - entrypoint
    command: [/usr/sbin/mosquitto, -c, /mosquitto/config/mosquitto.conf]
    ports:
      - ${MQTT_ADDRESS:-127.0.0.1}:${MQTT_PORT:-1883}:1883
      - 127.0.0.1:${WS_PORT:-9001}:9001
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
    environment:
      <<: *environment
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
