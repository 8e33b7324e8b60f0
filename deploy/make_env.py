"""Write new secrets for compose.yaml to .env, which only its owner can read."""

import secrets
import sys
from pathlib import Path

SECRET_NAMES = ("POSTGRES_PASSWORD", "S3_ACCESS_KEY", "S3_SECRET_KEY", "S3_SIGNING_KEY", "RAY_AUTH_TOKEN")

env_file = Path(__file__).with_name(".env")
if env_file.exists():
    sys.exit(f"{env_file} exists, and the database depends on its password. It was not changed.")
env_file.touch(mode=0o600)
env_file.write_text("".join(f"{name}={secrets.token_hex(20)}\n" for name in SECRET_NAMES))
print(f"Wrote {env_file}")
