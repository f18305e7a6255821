NVCC = nvcc
FLAGS = -O2 -g -gencode arch=compute_80,code=sm_80 -gencode=arch=compute_120,code=sm_120

program: main.o linked.o libkernels.a
	g++ $^ -o $@ -L$(CUDA_HOME)/lib64 -lcudart

linked.o: libkernels.a
	$(NVCC) $(FLAGS) -dlink $^ -o $@

libkernels.a: scale.o apply.o
	$(NVCC) -lib $^ -o $@

%.o: %.cu
	$(NVCC) $(FLAGS) -MMD -MP -dc $<

%.o: %.cc
	$(NVCC) $(FLAGS) -MMD -MP -x cu -dc $< -o $@

%.o: %.cpp
	g++ -I$(CUDA_HOME)/include -c $<

-include *.d
