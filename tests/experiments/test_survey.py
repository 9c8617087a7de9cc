import numpy as np
import survey


def test_the_survey_finds_its_template_and_the_base_template():
    page = survey.page(np.zeros((2, 3, 4, 4, 1)), np.zeros((2, 3, 2), int))
    assert "<title>Overlapping digits: a survey</title>" in page
    assert page.count("<img") == 6
