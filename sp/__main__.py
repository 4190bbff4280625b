from sp.cli import main

main(prog_name="sp")
