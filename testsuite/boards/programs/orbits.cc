// orbits STEPS: two threads move bodies about, through the C++ library and libm.
#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdio>
#include <functional>
#include <map>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

static double simulate(int steps, double seed)
{
	std::vector<std::complex<double>> bodies(40, { seed, 1 });
	std::map<std::string, int> visits;
	for (int step = 0; step < steps; step++) {
		for (auto &body : bodies) {
			seed = std::fmod(seed * 7.1 + std::log(2 + std::abs(body)), 97);
			body = std::polar(std::pow(1 + seed, 0.3),
					  std::arg(body) + std::exp(-seed));
		}
		std::sort(bodies.begin(), bodies.end(),
			  [](auto a, auto b) { return std::arg(a) < std::arg(b); });
		std::ostringstream place;
		place << bodies.front();
		visits[place.str()]++;
	}
	return seed + static_cast<double>(visits.size());
}

int main(int argc, char **argv)
{
	const int steps = argc > 1 ? std::stoi(argv[1]) : 1;
	double results[2];
	std::thread first([&] { results[0] = simulate(steps, 1); });
	std::thread second([&] { results[1] = simulate(steps, 2); });
	first.join();
	second.join();
	std::printf("%g\n", results[0] + results[1]);
}
