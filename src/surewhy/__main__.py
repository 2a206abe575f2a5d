"""`python -m surewhy`, for where the command is not on the PATH."""

from surewhy.cli.main import main

if __name__ == "__main__":
    main(prog_name="surewhy")
