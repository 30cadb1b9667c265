/* With -g, GCC describes each of these dimensions as one of 2 elements.  */

int corners[2][2][2];

int main(void)
{
    int line[1000];
    short rows[1000][2];
#pragma omp target map(from: line[1:998], rows[1:998]) map(corners)
    for (int i = 1; i < 999; i++)
        line[i] = rows[i][0] = rows[i][1] = corners[1][1][1];
    return line[1] + rows[1][0];
}
