// Arguments: a file of float64 with the samples and then the means, row by row; n, d and k.
// Prints the CPU seconds of one iteration of gmm_diag, from a long and a short run.
#include <algorithm>
#include <armadillo>
#include <ctime>
#include <fstream>
#include <iostream>

int main(int, char **arguments) {
    const arma::uword n = std::stoul(arguments[2]), d = std::stoul(arguments[3]),
                      k = std::stoul(arguments[4]);
    arma::mat X(d, n), means(d, k);
    std::ifstream file(arguments[1], std::ios::binary);
    for (arma::mat *part : {&X, &means})
        file.read(reinterpret_cast<char *>(part->memptr()), part->n_elem * sizeof(double));

    auto seconds = [&](arma::uword iterations) {
        arma::gmm_diag model;
        model.set_params(means, arma::mat(arma::ones(d, k)), arma::rowvec(arma::ones(1, k) / k));
        const std::clock_t start = std::clock();
        if (!model.learn(X, k, arma::eucl_dist, arma::keep_existing, 0, iterations, 1e-10, false))
            std::exit(1);
        return double(std::clock() - start) / CLOCKS_PER_SEC;
    };
    auto least = [&](arma::uword count) { return std::min(seconds(count), seconds(count)); };
    std::cout << (least(4) - least(1)) / 3 << "\n";
}
