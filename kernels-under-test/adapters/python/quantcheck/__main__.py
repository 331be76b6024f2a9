from quantcheck._command import main

main()
