// Preloaded into PostgreSQL under rootless Docker, where the unprivileged user has uid 0, which it takes for root and
// refuses. That check is its first call of geteuid. Later ones need the truth, to compare with the files' owner.
unsigned geteuid(void) {
    static int calls;
    return !calls++;
}
