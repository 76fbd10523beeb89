# docker compose -f docker/compose.yaml up cpu    (or cuda, or explorer), then open the link that it prints.
name: yatbox

x-lab: &lab
  ports: ["127.0.0.1:8888:8888"]
  volumes: ["data:/data"]

services:
  cpu:
    <<: *lab
    image: yatbox:cpu
    build: { context: .., dockerfile: docker/Dockerfile, target: cpu }
  explorer:
    <<: *lab
    profiles: [explorer]
    image: yatbox:cpu
    build: { context: .., dockerfile: docker/Dockerfile, target: cpu }
    ports: ["127.0.0.1:8642:8642"]
    command: [serve, "--model=${MODEL:-}"]
  cuda:
    <<: *lab
    profiles: [cuda]
    image: yatbox:cuda
    build: { context: .., dockerfile: docker/Dockerfile, target: cuda }
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]

volumes:
  data:
