from .spaces import Categories as Categories
from .spaces import Circle as Circle
from .spaces import Line as Line
from .spaces import Plane as Plane
from .spikes import bin_spikes as bin_spikes
