from lubench.cli import main

main()
