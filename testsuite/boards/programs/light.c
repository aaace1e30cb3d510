#include "testsuite/boards/programs/workload.h"

void light(unsigned rounds)
{
	spin(rounds);
}
