/* An OpenACC program that calls nothing of libgomp's but its region.  */
int main(void)
{
    int has_run = 0;
#pragma acc parallel num_gangs(1) copy(has_run)
    has_run = 1;
    return has_run ? 0 : 2;
}
