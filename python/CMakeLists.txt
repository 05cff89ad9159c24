kvcontract_pytest(package commands_test.py hub_test.py)
