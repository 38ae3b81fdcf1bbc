"""Reads a request's body, and never holds much more than the limit."""

import zlib

from starlette.requests import ClientDisconnect, Request

from ingot.serve._errors import BadRequest, TooLarge, UnknownEncoding

_WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}


async def read_body(request: Request, limit: int) -> bytes:
    def check(size: int) -> None:
        if size > limit:
            raise TooLarge(f"the request is larger than {limit} bytes, the limit that --max-request-mb sets")

    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", *_WINDOW_BITS):
        raise UnknownEncoding(f"expected gzip or deflate as the Content-Encoding, found {encoding!r:.40}")
    check(int(request.headers.get("content-length", 0)))
    chunks, size = [], 0
    try:
        async for chunk in request.stream():
            chunks.append(chunk)
            check(size := size + len(chunk))
    except ClientDisconnect:
        raise BadRequest("the client left before the end of its request") from None
    body = b"".join(chunks)
    if encoding == "identity":
        return body

    inflater = zlib.decompressobj(_WINDOW_BITS[encoding])
    try:
        plain = inflater.decompress(body, limit + 1)
    except zlib.error as error:
        raise BadRequest(f"the request is not valid {encoding} data ({error})") from None
    check(len(plain))
    if not inflater.eof:
        raise BadRequest(f"the request's {encoding} data is cut short")
    return plain
