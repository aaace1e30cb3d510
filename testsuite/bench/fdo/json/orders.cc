// orders SEED COUNT: makes up orders as JSON text, and parses, checks, totals and prints them.
// Some are malformed, so exceptions are part of the work.
#include <algorithm>
#include <iostream>
#include <map>
#include <numeric>
#include <random>
#include <regex>

#include <nlohmann/json.hpp>

using nlohmann::json;

namespace
{
std::string make_word(std::mt19937 &random)
{
	std::string word(3 + random() % 9, ' ');
	for (char &letter : word)
		letter = static_cast<char>('a' + random() % 26);
	return word;
}

std::string make_order(std::mt19937 &random)
{
	json order;
	order["id"] = random();
	order["email"] =
		make_word(random) + (random() % 40 ? "@" : " ") + make_word(random) + ".example";
	for (auto left = 1 + random() % 6; left; left--)
		order["items"].push_back({ { "name", make_word(random) },
					   { "price", static_cast<double>(random() % 10000) / 100 },
					   { "gift", random() % 5 == 0 } });
	std::string text = order.dump(random() % 2 ? 2 : -1);
	if (random() % 50 == 0)
		text.resize(text.size() / 2);
	return text;
}

void add_order(const std::string &text, std::map<std::string, double> &totals)
{
	static const std::regex address(R"(([a-z]+)@([a-z]{2})[a-z]*\.example)");
	const json order = json::parse(text);
	const auto email = order.at("email").get<std::string>();
	std::smatch parts;
	if (!std::regex_match(email, parts, address))
		throw std::invalid_argument(email);
	std::vector<double> prices;
	for (const json &item : order.at("items"))
		if (!item.value("gift", false))
			prices.push_back(item.at("price"));
	std::sort(prices.begin(), prices.end());
	totals[parts[2]] += std::accumulate(prices.begin(), prices.end(), 0.0);
}
} // namespace

int main(int argc, char **argv)
{
	if (argc != 3)
		return 1;
	std::mt19937 random(std::stoul(argv[1]));
	std::map<std::string, double> totals;
	unsigned refused = 0;
	for (auto left = std::stoul(argv[2]); left; left--) {
		try {
			add_order(make_order(random), totals);
		} catch (const std::exception &) {
			refused++;
		}
	}
	std::cout << refused << ' ' << json(totals).dump().size() << '\n';
}
