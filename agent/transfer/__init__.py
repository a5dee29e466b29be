"""Files on their way in and out: --from, patches, apply and export."""
