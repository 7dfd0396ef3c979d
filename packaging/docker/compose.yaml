# Three nodes on one machine. In this folder:
#
#   openssl rand -hex 32 > peer.secret
#   docker compose up --build --wait
#
# Clients on the host use 127.0.0.1:19092, and other containers node1:9092.

name: penstock

x-node: &node
  build:
    context: ../..
    dockerfile: packaging/docker/Dockerfile
  command: [serve]
  secrets: [peer]
  read_only: true
  cap_drop: [ALL]
  # Docker's default profile forbids io_uring.
  security_opt: ["no-new-privileges:true", "seccomp=./seccomp.json"]
  ulimits:
    nofile: 100000
  restart: on-failure
  stop_grace_period: 2m
  healthcheck:
    test: [CMD, penstock, topic, list]
    interval: 5s
    timeout: 10s
    start_period: 1m

x-settings: &settings
  PENSTOCK_CORES: 1
  PENSTOCK_CONTROLLER_QUORUM_VOTERS: 1@node1:9093,2@node2:9093,3@node3:9093
  PENSTOCK_PEER_LISTEN: 0.0.0.0:9093
  PENSTOCK_PEER_SECRET_FILE: /run/secrets/peer
  PENSTOCK_LISTENERS: INSIDE://0.0.0.0:9092,HOST://0.0.0.0:9094
  PENSTOCK_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT
  PENSTOCK_HTTP_LISTEN: 0.0.0.0:9095
  # Like the Kafka port, the console has no login. Both are published only on the host's loopback.
  PENSTOCK_CONSOLE_OPEN: "true"

services:
  node1:
    <<: *node
    environment:
      <<: *settings
      PENSTOCK_NODE_ID: 1
      PENSTOCK_ADVERTISED_LISTENERS: INSIDE://node1:9092,HOST://127.0.0.1:19092
    ports: ["127.0.0.1:19092:9094", "127.0.0.1:19095:9095"]
    volumes: ["data1:/var/lib/penstock"]

  node2:
    <<: *node
    environment:
      <<: *settings
      PENSTOCK_NODE_ID: 2
      PENSTOCK_ADVERTISED_LISTENERS: INSIDE://node2:9092,HOST://127.0.0.1:29092
    ports: ["127.0.0.1:29092:9094", "127.0.0.1:29095:9095"]
    volumes: ["data2:/var/lib/penstock"]

  node3:
    <<: *node
    environment:
      <<: *settings
      PENSTOCK_NODE_ID: 3
      PENSTOCK_ADVERTISED_LISTENERS: INSIDE://node3:9092,HOST://127.0.0.1:39092
    ports: ["127.0.0.1:39092:9094", "127.0.0.1:39095:9095"]
    volumes: ["data3:/var/lib/penstock"]

secrets:
  peer:
    file: ./peer.secret

volumes:
  data1:
  data2:
  data3:
