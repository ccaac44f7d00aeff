/* Each board_*.c starts the machine, calls run, and stops it. */
void run(void);
void put_char(char character);
