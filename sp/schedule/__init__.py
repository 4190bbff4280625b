"""`sp schedule`: a script that runs at set times, or when files arrive."""
