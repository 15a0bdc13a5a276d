# `docker compose up --build` serves the team at http://127.0.0.1:8000. First see the top of the Dockerfile.
# Secrets go in a file called .env beside this one: POSTGRES_PASSWORD, SWARM_TOKEN and your model's key.
services:
  swarm:
    build: .
    env_file: .env
    environment:
      SWARM_DB: postgresql://swarm@postgres/swarm
      SWARM_TEAM: team.toml
      SWARM_TOKEN: ${SWARM_TOKEN:?Set it in .env, as NAME:TOKEN with a token of 16 characters or more}
      PGPASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    ports:
      - 127.0.0.1:8000:8000 # Put a proxy with TLS in front.
    volumes:
      - home:/home/swarm # downloaded models
    depends_on:
      postgres:
        condition: service_healthy
    init: true
    restart: unless-stopped
    stop_grace_period: 30s

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: swarm
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "swarm"]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  database:
  home:
