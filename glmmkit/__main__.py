from glmmkit.cli.app import main

main()
