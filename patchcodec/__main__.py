"""`python -m patchcodec`"""

from patchcodec.cli import main

if __name__ == "__main__":
    main(prog_name="patchcodec")
