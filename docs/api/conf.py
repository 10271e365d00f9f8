"""Sphinx's settings for the API reference. docs/python.md says how to build it."""

project = "priorlens"
extensions = ["sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "code"
toc_object_entries_show_parents = "hide"
html_theme = "nature"
html_show_copyright = False
autodoc_typehints = "none"
autodoc_default_options = {
    "members": True,
    # Members that come from these classes, and the ones that scikit-learn adds to each estimator, are not ours.
    "inherited-members": "BaseEstimator, RegressorMixin, ClassifierMixin, BaseException",
    "exclude-members": "get_metadata_routing, set_fit_request, set_predict_request, set_score_request",
}


def hide_constructors_of_results(app, what, name, value, options, signature, returns):
    return ("", None) if name in ("priorlens.Fit", "priorlens.Study", "priorlens.Selection") else None


def setup(app):
    app.connect("autodoc-process-signature", hide_constructors_of_results)
