"""`patchcodec view`"""

import contextlib
import threading
import webbrowser

import click

from patchcodec.cli.common import check_paths, one_line_errors
from patchcodec.cli.options import inputs_argument


@click.command("view")
@inputs_argument("PATH...")
@click.option("--port", metavar="N", type=click.IntRange(0, 65535), default=0, help="[default: any free one]")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@one_line_errors
def command(inputs: tuple[str, ...], port: int, no_browser: bool) -> None:
    """Look at pictures and stacks in the browser.

    A PATH is a .pca file, an ordinary image, or a folder of them. On an ordinary picture you can try
    quality and denoising before you commit. The viewer only reads, and runs until Ctrl-C.
    """
    from patchcodec.viewer.server import listening

    check_paths(*inputs)
    server, address = listening(inputs, port)
    with server, contextlib.suppress(KeyboardInterrupt):
        click.echo(address)
        click.echo("Press Ctrl-C to stop.", err=True)
        if not no_browser:  # a browser that runs in the terminal would not return
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        server.serve_forever()
