# The web app and the scheduler, with their store in PostgreSQL. See docs/scheduling.md.
services:
  tidegauge:
    build: .
    init: true
    restart: unless-stopped
    stop_grace_period: 20s
    depends_on:
      store:
        condition: service_healthy
    ports:
      - "127.0.0.1:8765:8765"
    environment:
      TIDEGAUGE_STORE: postgresql://tidegauge:${STORE_PASSWORD}@store/tidegauge
      TIDEGAUGE_TOKEN: ${TIDEGAUGE_TOKEN:?Set it to a long random text}
      WAREHOUSE_URL:
    volumes:
      # The folder and not the file, because saving a policy replaces the file.
      - ${PROJECT:-./examples}:/project
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:8765/healthz")
      start_period: 30s

  store:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: tidegauge
      POSTGRES_PASSWORD: ${STORE_PASSWORD:?Set it to random letters and digits}
    volumes:
      - store:/var/lib/postgresql/data
    healthcheck:
      # By TCP, which is closed while the image is still creating the database.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=tidegauge]
      interval: 5s
      retries: 12

volumes:
  store:
