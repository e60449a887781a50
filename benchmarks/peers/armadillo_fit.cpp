// Arguments: a file of float64 with the samples, row by row; n, d and k; and "full" or "diag".
// Prints the CPU seconds of a fit, and its mean log-likelihood. Scoring the rounds is not charged.
#include <armadillo>
#include <ctime>
#include <fstream>
#include <iostream>

template <typename Model> void fit(const arma::mat &X, arma::uword k) {
    const int steps = 10, most_rounds = 10;
    Model model;
    double seconds = 0, mean = -arma::datum::inf;
    for (int round = 0; round < most_rounds; round++) {
        const std::clock_t start = std::clock();
        const bool has_fit =
            round ? model.learn(X, k, arma::maha_dist, arma::keep_existing, 0, steps, 1e-10, false)
                  : model.learn(X, k, arma::maha_dist, arma::random_subset, 10, steps, 1e-10, false);
        if (!has_fit) std::exit(1);
        seconds += double(std::clock() - start) / CLOCKS_PER_SEC;
        const double before = mean;
        mean = model.avg_log_p(X);
        if (mean - before < steps * 1e-3) break;
    }
    std::cout << seconds << " " << mean << "\n";
}

int main(int, char **arguments) {
    arma::mat X(std::stoul(arguments[3]), std::stoul(arguments[2]));
    std::ifstream file(arguments[1], std::ios::binary);
    file.read(reinterpret_cast<char *>(X.memptr()), X.n_elem * sizeof(double));
    const arma::uword k = std::stoul(arguments[4]);
    if (std::string(arguments[5]) == "full") fit<arma::gmm_full>(X, k);
    else fit<arma::gmm_diag>(X, k);
}
