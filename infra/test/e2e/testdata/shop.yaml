stores:
  cdn: {bucket: shop-images, prefix: products/, public_url: "$MINIO/shop-images/"}

email:
  senders: [news@example.com]
  smtp: {host: 127.0.0.1, port: $SMTP_PORT, username: shop, password: {env: SMTP_PASSWORD}}

endpoints:
  sms:
    url: $VENDOR/v4
    queue: marketing
    outcome: {path: /code, ok: ["0000"], retry: ["9999"]}
    auth:
      oauth2: {token_url: $VENDOR/token, client_id: shop, client_secret: {env: SMS_SECRET}}

queues:
  marketing:
    concurrency: 4
    hours: {from: "$OPENS", to: "$CLOSES", timezone: Asia/Seoul}
