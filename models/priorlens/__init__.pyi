from . import plots as plots
from .adapters.conventions import convert as convert
from .adapters.estimators import BayesianClassifier as BayesianClassifier
from .adapters.estimators import BayesianRegressor as BayesianRegressor
from .adapters.fitted import from_sklearn as from_sklearn
from .api.analyses import check_model as check_model
from .api.analyses import compare as compare
from .api.analyses import description_length as description_length
from .api.analyses import evidence as evidence
from .api.analyses import evidence_curve as evidence_curve
from .api.analyses import held_out as held_out
from .api.analyses import project as project
from .api.fit_class import Fit as Fit
from .api.fitting import fit as fit
from .api.fitting import load as load
from .api.fitting import path as path
from .api.selection import Selection as Selection
from .api.selection import select as select
from .base.errors import InputError as InputError
from .base.errors import PriorlensWarning as PriorlensWarning
from .complexity.descent import early_stopping as early_stopping
from .complexity.descent import weight_decay as weight_decay
from .complexity.risk import structural_risk as structural_risk
from .complexity.risk import vapnik_bound as vapnik_bound
from .complexity.simulation import bias_variance as bias_variance
from .marginal.mackay import mackay as mackay

__version__: str
