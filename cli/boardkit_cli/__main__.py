from boardkit_cli.main import main

main()
