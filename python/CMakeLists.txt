kvcontract_pytest(package commands_test.py github_action_test.py hub_test.py)
