cors_origins: [https://app.example.com]
max_streams: 5
tenant_streams: 2
max_sockets: 8
tenant_sockets: 7
max_waits: 6
tenant_waits: 3
tenant_daily_tokens: 1000
tenants:
  all: {daily_tokens: 2000}
queues:
  reports: &limits
    concurrency: 1
    tenant_concurrency: 2
    requests_per_minute: 3
    tokens_per_minute: 4
    max_backlog: 5
    tenant_backlog: 6
    hours: {from: 8:00, to: "21:00:30", timezone: Asia/Seoul}
providers:
  all:
    <<: *limits
    url: https://llm.example.com/v1
    api_key_env: LLM_KEY
    api_key_secret: prod/llm
    api_key_header: api-key
    headers: {all: blue}
    omit_stream_options: true
    prices:
      all: {input: 0.40, cached_input: 0.0375, output: 2, max_output: 32768}
    batch: {poll: 30s, discount: 0.25, models: {all: all-batch}}
    wordings:
      - {status: 400, code: busy, says: later, means: rate_limited, wait: 30s}
      - {finish_reason: dropped, means: reply_cut}
    timeout: 1m
    connect_timeout: 2s
    chunk_timeout: 3s
    max_attempts: 4
    circuit_failures: 5
    circuit_wait: 6s
models:
  all: [{provider: all, model: small, max_wait: 30s}]
endpoints:
  plain: {url: https://shop.example.com}
  all:
    secret_url: &secret {env: A_SECRET, secret: prod/secret}
    headers: {all: blue}
    secret_headers: {all: *secret}
    idempotent: true
    queue: reports
    outcome: {path: /code, ok: ["0000"], retry: ["9999"]}
    auth:
      oauth2: {token_url: https://login.example.com, client_id: shop, client_secret: *secret, scopes: [all], params: {audience: all}}
      hmac: {key: *secret, sign: "{body}", headers: {X-Signature: "{signature}"}, algorithm: sha512, encoding: base64}
stores:
  plain: {folder: public}
  all: {bucket: shop-images, region: ap-northeast-2, prefix: products/, public_url: https://img.example.com}
email:
  senders: [news@example.com]
  smtp: {host: mail.example.com, port: 465, tls: implicit, username: news, password: *secret}
functions:
  all: summarise-orders
alerts: {secret_url: *secret, every: 10m}
