services:
  mail:
    image: axllent/mailpit
    ports: ["1025:1025", "8025:8025"]
