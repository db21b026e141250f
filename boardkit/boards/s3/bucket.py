"""A prefix in an S3 bucket, with its connection and its errors, for a board or a store."""

import hashlib
import re
import threading
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, cast

import boto3
from botocore import exceptions as aws
from botocore.config import Config
from botocore.parsers import ResponseParserError

from boardkit.boards.web import without_secrets
from boardkit.errors import BoardMissing, BoardUnreachable, InvalidInput, Refused
from boardkit.format.inert import one_line
from boardkit.limits import S3_SILENCE_SECONDS
from boardkit.sync.adapter import Service, Transient

_ADDRESS = re.compile(r"s3://([\w.-]{3,255})(?:/+([^?]*?))?/*", re.ASCII)
REQUESTS_AT_ONCE = 16
_SETTINGS = "Check the AWS settings, such as AWS_PROFILE or AWS_ACCESS_KEY_ID."
CONDITIONAL = "Use an S3 server that has conditional writes."
_ADVICE = {
    "AccessDenied": "Reading needs s3:ListBucket and s3:GetObject, and writing s3:PutObject too."
    " Erasing needs s3:DeleteObject; and where old versions are kept, s3:ListBucketVersions and"
    " s3:DeleteObjectVersion.",
    "NotImplemented": CONDITIONAL,
    "501": CONDITIONAL,
    "RequestTimeTooSkewed": "Check this machine's clock.",
}
# These come with the status 400, and another try may work.
_PASSING = re.compile("RequestTimeout|IncompleteBody|BadDigest|.*Throttl.*")
_CONFIG = Config(
    # The flows retry. A retry in here would take its own first try for another writer's.
    retries={"total_max_attempts": 1},
    connect_timeout=S3_SILENCE_SECONDS,
    read_timeout=S3_SILENCE_SECONDS,
    max_pool_connections=REQUESTS_AT_ONCE,
    # Many servers other than Amazon's know nothing of the newer checksums.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)


class InBucket(Service):
    def _locate(self, url: str) -> str:
        """Returns the one spelling of the address."""
        place = _ADDRESS.fullmatch(url)
        if place is None:
            raise InvalidInput(
                "an S3 address is written s3://BUCKET/PREFIX",
                "The credentials and the endpoint come from the usual AWS settings.",
            )
        self._bucket, self._prefix = place[1], f"{place[2]}/" if place[2] else ""
        self._client: Any = None
        self._connecting = threading.Lock()
        return f"s3://{self._bucket}/{self._prefix}".rstrip("/")

    def _put(self, key: str, body: IO[bytes], **more: str) -> None:
        """A bucket with Object Lock wants a checksum, and this is the one that all servers know."""
        body.seek(0)
        md5 = hashlib.file_digest(cast(Any, body), partial(hashlib.md5, usedforsecurity=False))
        body.seek(0)
        checksum = b64encode(md5.digest()).decode()
        self._client.put_object(
            Bucket=self._bucket, Key=key, Body=body, ContentMD5=checksum, **more
        )

    @contextmanager
    def _explained(self, failure: type[BoardUnreachable | Refused]) -> Iterator[None]:
        try:
            with self._connecting:
                self._client = self._client or self._connect(failure)
            yield
        except aws.ClientError as error:
            status, code = status_of(error), one_line(error.response["Error"].get("Code", ""), 80)
            if code == "NoSuchBucket":
                raise BoardMissing(
                    f"there is no bucket {self._bucket}", "Make it, or check the address."
                ) from None
            said = without_secrets(error.response["Error"].get("Message") or "")
            cause = f"HTTP {status} ({': '.join(filter(None, (code, said)))})"
            if status in (408, 429) or _PASSING.fullmatch(code) or 500 <= status != 501:
                raise Transient(cause) from None
            advice = _ADVICE.get(code, _SETTINGS if status == 403 or "Token" in code else "")
            raise failure(
                f"the server of {self.shown} refused a request: {cause}", advice
            ) from None
        except aws.SSLError as error:
            advice = "Check AWS_ENDPOINT_URL and AWS_CA_BUNDLE."
            if "CERTIFICATE" not in str(error.kwargs["error"]):
                raise Transient("the TLS connection was broken off", advice=advice) from None
            cause = f"the TLS certificate of the S3 endpoint of {self.shown} is not trusted"
            raise failure(cause, advice) from None
        except aws.ProxyConnectionError:
            advice = "Check HTTPS_PROXY, HTTP_PROXY and NO_PROXY."
            raise Transient("the proxy did not connect", no_server=True, advice=advice) from None
        except aws.ConnectionError:
            cause, advice = "the S3 endpoint does not answer", "Check AWS_ENDPOINT_URL."
            raise Transient(cause, no_server=True, advice=advice) from None
        except (aws.HTTPClientError, aws.IncompleteReadError, ResponseParserError):
            raise Transient("the connection was dropped, or there was no answer in time") from None
        except aws.BotoCoreError as error:
            raise failure(f"cannot use {self.shown}: {one_line(str(error))}", _SETTINGS) from None

    def _connect(self, failure: type[BoardUnreachable | Refused]) -> Any:
        session = boto3.Session()
        with _getting_credentials(lambda cause: failure(cause, _SETTINGS)):
            credentials: Any = session.get_credentials()
            if credentials:
                credentials.get_frozen_credentials()
        if credentials:
            # Each request may renew them. They have worked once, so a failure may pass.
            renewing = _getting_credentials(partial(Transient, turned_away=True, advice=_SETTINGS))
            credentials.get_frozen_credentials = renewing(credentials.get_frozen_credentials)
        try:
            return session.client("s3", config=_CONFIG)
        except aws.BotoCoreError:
            raise
        except ValueError:
            raise InvalidInput("the S3 endpoint is no URL", "Check AWS_ENDPOINT_URL.") from None


@contextmanager
def _getting_credentials(failure: Callable[[str], Exception]) -> Iterator[None]:
    """botocore lets through whatever goes wrong with a `credential_process`, or with its output."""
    try:
        yield
    except Exception as error:
        is_output = isinstance(error, ValueError | AttributeError | TypeError)
        cause = "their source gave no valid JSON or date" if is_output else one_line(str(error))
        raise failure(f"cannot get AWS credentials: {cause.rstrip('.')}") from None


def status_of(error: Any) -> int:
    return int(error.response["ResponseMetadata"]["HTTPStatusCode"])
