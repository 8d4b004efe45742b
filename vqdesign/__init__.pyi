# The public names. `__init__.py` reads this list.

from .api.codes import load_code as load_code
from .api.codes import save_code as save_code
from .api.coding import decode as decode
from .api.coding import decode_blocks as decode_blocks
from .api.coding import encode as encode
from .api.coding import encode_blocks as encode_blocks
from .api.coding import evaluate as evaluate
from .api.curve import curve as curve
from .api.design import design as design
from .api.design import estimate as estimate
from .api.design import net as net
from .api.design import partition as partition
from .api.design import reduce as reduce
from .api.estimator import KMeans as KMeans
from .api.export import export as export
from .api.files import files as files
from .api.metric import dimension as dimension
from .api.metric import hit as hit
from .api.metric import kcenter as kcenter
from .api.metric import nearest as nearest
from .api.metric import rnet as rnet
from .api.network import broadcast as broadcast
from .api.network import channel as channel
from .api.network import descriptions as descriptions
from .api.network import multiresolution as multiresolution
from .api.network import remote as remote
from .api.network import reorder as reorder
from .api.network import side_info as side_info
from .api.proofs import certify as certify
from .api.proofs import verify as verify
from .api.sources import source as source
from .errors import InputError as InputError

__version__: str
