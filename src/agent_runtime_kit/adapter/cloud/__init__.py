"""Endpoints that add a cloud's credential to each request, in the gateway.

A signature covers the real host and path, which the vendor's binary does not know. The credential
also stays out of the vendor's process this way. botocore and google-auth load on first use.
"""

from ._aws import AwsCredentials, AwsEndpoint, aws_region
from ._commands import CommandEndpoint
from ._google import GoogleEndpoint, google_credentials_file, google_project, runs_on_google_cloud

__all__ = [
    "AwsCredentials",
    "AwsEndpoint",
    "CommandEndpoint",
    "GoogleEndpoint",
    "aws_region",
    "google_credentials_file",
    "google_project",
    "runs_on_google_cloud",
]
