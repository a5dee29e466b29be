# shellcheck shell=bash
# Mailpit. It takes any login, as MailHog does, and sends nothing on.

serve() {
    exec "$BIN/mailpit" --database "$FILES/mail.db" --smtp "$ADDRESS:$PORT" --listen "$ADDRESS:8025" \
        --smtp-auth-accept-any --smtp-auth-allow-insecure --smtp-disable-rdns --disable-version-check
}

is_ready() { curl -fs --noproxy '*' "http://$ADDRESS:8025/readyz" && : <>"/dev/tcp/$ADDRESS/$PORT"; }

client() { :; }
