"""Every operator, reader, writer and codec. They use only what a user's own could."""
