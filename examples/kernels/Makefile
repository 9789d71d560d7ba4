# Static binaries run as they are on a phone, on a Linux board and under qemu-aarch64.
CXX = aarch64-linux-gnu-g++
CXXFLAGS = -std=c++17 -Wall -Wextra

GTEST_SOURCE ?= /usr/src/googletest/googletest
GTEST_BUILD ?= build/googletest
GTEST_OBJECTS ?= $(GTEST_BUILD)/gtest_main.o $(GTEST_BUILD)/gtest-all.o

all: $(patsubst tests/%.cc,build/%,$(wildcard tests/*_test.cc))

build/%_test: tests/%_test.cc build/kernels.o $(GTEST_OBJECTS)
	$(CXX) $(CXXFLAGS) -Isrc -I$(GTEST_SOURCE)/include $^ -static -pthread -o $@

build/kernels.o: src/kernels.cc src/kernels.h
	@mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) -O2 -c $< -o $@

# Jobs may share this folder, so an object appears only once it is whole.
$(GTEST_BUILD)/%.o: $(GTEST_SOURCE)/src/%.cc
	@mkdir -p $(@D)
	$(CXX) -I$(GTEST_SOURCE) -I$(GTEST_SOURCE)/include -c $< -o $@.$$$$ && mv $@.$$$$ $@

.PHONY: all
.SECONDARY:
