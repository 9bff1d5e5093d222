"""Prints what boto3 presigns, with its defaults and with Version 4, for the endpoint and key that are given."""
import json
import sys

import boto3
from botocore.config import Config

endpoint, key = sys.argv[1:]
s3 = boto3.client('s3', endpoint_url=endpoint)
v4 = boto3.client('s3', endpoint_url=endpoint, config=Config(signature_version='s3v4'))
bucket = {'Bucket': 'boto'}
target = {**bucket, 'Key': key}
upload = {**target, 'UploadId': s3.create_multipart_upload(**target)['UploadId']}
url = s3.generate_presigned_url

print(json.dumps({
    'put': url('put_object', {**target, 'ContentType': 'text/css', 'Metadata': {'from': 'boto 3'}}),
    'get': url('get_object', {**target, 'ResponseContentDisposition': 'attachment; filename="a&b é"'}),
    'old': url('get_object', {**target, 'ResponseContentDisposition': 'attachment', 'VersionId': 'gone'}),
    'expired': url('get_object', target, ExpiresIn=-5),
    'list': url('list_objects', bucket),
    'part': url('upload_part', {**upload, 'PartNumber': 1}),
    'forms': [
        client.generate_presigned_post('boto', 'in/${filename}', Conditions=[['content-length-range', 1, 10]])
        for client in (s3, v4)
    ],
}))
