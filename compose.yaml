# memloft on PostgreSQL. See docs/guides/operations.md.
name: memloft

services:
  memloft:
    build: .
    environment:
      MEMLOFT_DATABASE: postgresql://memloft@postgres/memloft
      # Apart from the URL, where some characters would need escaping.
      PGPASSWORD: &password ${POSTGRES_PASSWORD:?choose a password for the database and put it in .env}
    ports:
      - 127.0.0.1:7420:7420
    volumes:
      - data:/data
    depends_on:
      postgres:
        condition: service_healthy
    restart: unless-stopped
    stop_grace_period: 35s # the server gives the requests under way 30 s

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: memloft
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the temporary server that sets up a new database already answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=memloft]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  data:
  postgres:
