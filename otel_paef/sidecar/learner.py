"""A process that fits the risk to a data folder's history, writes the model there, and ends."""

import os
import sys
from pathlib import Path

from otel_paef.common.errors import InputError, locate

_NICENESS = 5
"""It yields to the span path, and still finishes on a busy machine."""


def main() -> None:
    os.nice(_NICENESS)  # before the slow imports
    from otel_paef.risk.learning import learn
    from otel_paef.risk.model_file import LEARNED, write_model
    from otel_paef.store import opening
    from otel_paef.store.examples import stored_examples

    data_dir = Path(sys.argv[1])
    try:
        with opening.opened(data_dir) as db:
            examples = stored_examples(db)
        write_model(data_dir / LEARNED, learn(examples))
    except (InputError, OSError) as error:
        sys.exit(str(error))
    except Exception as error:
        sys.exit(locate(error))


if __name__ == "__main__":
    main()
