"""Package indexes in a folder, with empty wheels."""

import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


def publish(index, name, version, *, python=">=3", needs=(), day="2020-01-01"):
    folder = index / name
    folder.mkdir(parents=True, exist_ok=True)
    stem = f"{name.replace('-', '_')}-{version}"
    wheel, info = f"{stem}-py3-none-any.whl", f"{stem}.dist-info"
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    fields += [f"Requires-Python: {python}", *(f"Requires-Dist: {need}" for need in needs)]
    with zipfile.ZipFile(folder / wheel, "w") as archive:
        archive.writestr(f"{info}/METADATA", "\n".join(fields))
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")
    with (folder / "index.html").open("a") as page:
        facts = f'data-requires-python="{python}" data-upload-time="{day}T00:00:00Z"'
        page.write(f'<a href="{wheel}" {facts}>{wheel}</a>\n')


@contextmanager
def served(index):
    """The address of a server for the folder."""
    handler = partial(SimpleHTTPRequestHandler, directory=index)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
