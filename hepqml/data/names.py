"""What the name of a column says about it, in the spellings that the experiments use.

Each pattern matches a whole name as `words` writes it: `nGenJet` is `n_gen_jet`.
"""

import re
from functools import cache, lru_cache


@lru_cache(maxsize=1 << 14)
def words(name: str) -> str:
    return "_".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W_]", name)).lower()


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern.replace("_", "_?").replace("/", "_"), re.VERBOSE)


def matches(pattern: str, name: str) -> bool:
    """An underscore in the pattern may be absent from the name, as in `mcweight`."""
    return not name.startswith("column") and bool(compiled(pattern).fullmatch(words(name)))


# In the patterns, "/" is a boundary between words that must be there.
ANY, REST = r"(.*/)?", r"(/.*)?"
# In order of preference. Those of the second kind are labels only if they hold two classes.
LABELS = ("labels?", "f?_is_sig(nal)?(_new)?", "target", "class", "signal")
LIKELY_LABELS = r"""y(_(true|train|val(id(ation)?)?|test))? | is_anomaly
    | (true|truth|gen|mc|class|event|sample)_(label|class)"""

W, NOMINAL = r"(weight|wgt|wght|wt)s?", r"(_(nosys|nom|nominal|central))?"
# Only such a name says that the weight includes its scale factors.
FULL = "(total|tot|final|full)"
FULL_WEIGHT = rf"((event|evt)_)?({FULL}_((event|evt)_)?{W} | {W}_{FULL}){NOMINAL}"
PLAIN_WEIGHT = rf"(f_)?(weight|wgt)s?{NOMINAL} | {FULL_WEIGHT}"
EVENT_WEIGHT = rf"""{PLAIN_WEIGHT} | ({ANY}{W}_(mc|gen) | (event_info|sample)_{W}){NOMINAL}
    | {ANY}(events?|evt|total|final|generator|(mc|gen)(_(event|evt))?)_{W}{NOMINAL}"""
CORRECTIONS = "pu|pile_up|b_tag|jvt|trig(ger)?|lep(ton)?|pdf|scale|xsec|xs|lumi|ps|norm"
CORRECTION = rf"{ANY}({CORRECTIONS}|sf|lhe){REST}"
WEIGHT_LIKE = rf"""(?!.*max_weight).*(weight(?!ed)|wgt|wght|scale_factor|k_factor).*
    # Abbreviations
    | {ANY}(sf|sw|rw|wt)s?{REST} | w | (event|evt|mc|gen|pu)_wt? | w_nom(inal)?
    | w_({CORRECTIONS}|mc|gen|total|event|evt){REST}
    # Factors of the normalisation
    | k_fac | (filt(er)?|trig(ger)?)_eff | lumi_scale | scale_1_fb"""
# Same flavour, the W's transverse mass, and quantities of a W and a top quark.
NO_WEIGHT = rf"{ANY}((is|m_ll|os|n)/sf | (m|mass|d_r|d_phi|d_eta)/wt){REST}"
SOURCES = f"sys|syst|jes|jer|jec|isr|fsr|unc|{W}|sf|{CORRECTIONS}"
VARIATION = rf"{ANY}({SOURCES}){REST}_(?<!pile)(?<!pile/)(up|down|dn){REST}"
# nSig_sw is no count, but the sWeight that RooStats names after the signal's yield.
TOTAL = rf"(?!.*/sw$){ANY}(sum|n)(/|_of|_{W}).* | .*/sum"
# These may be left out without asking.
OPTIONAL_FACTOR = rf"""{VARIATION} | {TOTAL} | (pdf|scale)_weights
    # The optional factors that every ATLAS xAOD and NanoAOD file has
    | .*aux_dyn.* | (lhe|l_1_pre_firing|btag_weight_(csv|deep|cmva)).* | (ps|generator)_weight"""

NUMBERED = "(id|idx|index|no|nr|nb|num|number)"
IDENTIFIER = rf"""{ANY}(event|evt|(sub_)?run|lumi(nosity)?(_(block|sec|section))?)_{NUMBERED}
    | (i_)?(event|evt) | (sub_)?run | ls | lbn | lumi_block_n
    | lumi | lumi(nosity)?_(block|sec|section) | (event|evt)_(run|lumi|event)"""
NO_FEATURE = rf"""{"|".join(LABELS)} | {IDENTIFIER} | {VARIATION}
    # Where the event comes from
    | {ANY}(entry|row|file|sample|process|proc|data_set|(mc_)?channel)_({NUMBERED}|name|type)
    | (sub_|rdf_)?entry | row | file | sample | proc(ess)? | data_set | (decay_)?channel | dsid
    | u?id | idx | index | (level|unnamed)_\d+ | year | era | period | (event|run|lumi)_(name|type)
    # Its part in a study, and the size of its sample
    | split | fold | seed | kaggle_set | .*labels? | y_pred | (n|num|n_total|total)_(event|evt)s?
    | {ANY}is_(data|sim|bkg|background|sig|signal|continuum_event)
    | xs | (x_sec(tion)?|cross_section)(_[pf]b)?
    # What the experiments' software records
    | {ANY}(bcid|bunch_crossing|time_stamp|gps_time|f_unique_id|f_bits|f_global_bc) | f_index.*
    | n_candidate | tot_candidates | event_in_sequence | bc_type | .*/tck
    | run_period | orbit(_number)? | spill
    # Generator truth, but not LHCb's particle identification with a tune such as MC15TuneV1
    | (?!.*mc_\d+_tune){ANY}(n?gen(?!eral|eration|uine)|truth|true|n?lhe|parton|htxs|bkgcat).*
    | (?!.*mc_\d+_tune){ANY}(mc|sim|hadron_flavou?r){REST} | mad/.* | pt_hat
    | .*jets?(/\d+)?/flavou?r.* | pileup_(n_pu|g?pudensity|sum_.*)
    | .*truth.* | {ANY}(pt|eta|phi|mass|met|ht)(gen|true|mc){REST}"""


def is_weight_like(name: str) -> bool:
    # A capital W is a boson, or the hadronic mass.
    return matches(WEIGHT_LIKE, name) and name != "W" and not matches(NO_WEIGHT, name)


def is_identifier(name: str) -> bool:
    """Whether a column holds the number of an event, a run or a luminosity block."""
    return matches(IDENTIFIER, name)


def is_bookkeeping(name: str) -> bool:
    """Whether a column is no measurement, but a label, a weight, an identifier or truth."""
    likely_label = matches(LIKELY_LABELS, name) and name.lower() != "y"  # y is also a rapidity
    # Belle II's __experiment__; MClepton_px, but not the masses mCT and mcollinear.
    spelt = re.fullmatch(r"(?i)__\w+__|mc(lep|had|neu|top|jet|mu|ele|tau|pho|part|pdg|tr).+", name)
    return bool(spelt or likely_label or matches(NO_FEATURE, name) or is_weight_like(name))
