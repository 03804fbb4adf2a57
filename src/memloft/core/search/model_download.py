"""Downloading a Model2Vec model from Hugging Face."""

import os
import warnings
from pathlib import Path

lazy from huggingface_hub import errors, get_hf_file_metadata, hf_hub_download, hf_hub_url

from memloft.core.search.model_files import MODEL2VEC_FILES
from memloft.errors import Invalid, NotFound, Unavailable


def download_model(name: str, output_directory: Path) -> None:
    """Files that are in the Hugging Face cache are copied from it, and the others are not added to it."""
    # huggingface_hub reads both variables on import.
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    os.environ.setdefault("HF_HUB_VERBOSITY", "critical")
    for filename in MODEL2VEC_FILES:
        try:
            with warnings.catch_warnings(action="ignore"):
                # Without a network this fails immediately, whereas the download retries for over 20 s.
                get_hf_file_metadata(hf_hub_url(name, filename))
                hf_hub_download(name, filename, local_dir=output_directory)
        except errors.HFValidationError as error:
            raise Invalid(f"{name!r} is neither a directory nor the name of a model on Hugging Face.") from error
        except errors.RepositoryNotFoundError as error:
            raise NotFound(f"{name!r} is neither a directory nor an accessible model on Hugging Face.") from error
        except errors.RemoteEntryNotFoundError as error:
            raise Invalid(f"{name!r} is not a Model2Vec model: it has no {filename}.") from error
        except Exception as error:  # the HTTP and Xet clients share no base class
            if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
                raise  # a file system error, such as a full disk
            cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
            raise Unavailable(
                f"Cannot download {name!r} from Hugging Face: {cause}. Retry `memloft model install` later."
            ) from error
