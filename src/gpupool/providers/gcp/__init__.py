"""Google Cloud, through `google-cloud-compute`."""
