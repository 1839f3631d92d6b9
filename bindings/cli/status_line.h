/* One line at the bottom of a terminal that is drawn over and over, such as a progress bar. */
#pragma once

void draw_status_line(const char *line);

/* Clears the way for a message. */
void erase_status_line(void);
