// Classes for the random types. Each `visit` adds the object's numbers to a checksum and changes them.

struct Sum {
    unsigned long value = 0;
    __device__ void operator()(unsigned long number) { value = value * 1099511628211ul + number; }
};

struct Animal {
    int legs;
    __device__ virtual void visit(Sum& add) = 0;
};

struct Tagged {
    short tag;
    __device__ virtual void visit(Sum& add) { add(1), add(tag++); }
};

struct Cat : Animal {
    __device__ void visit(Sum& add) override { add(2), add(legs++); }
};

struct Dog : Tagged, Animal {
    cf::span<int> tricks;
    __device__ void visit(Sum& add) override {
        add(3), add(tag++), add(legs++);
        for (int& trick : tricks) add(trick++);
    }
};

struct Collar : virtual Tagged {
    long size;
    __device__ void visit(Sum& add) override { add(4), add(tag++), add(size++); }
};

struct Herd : Animal {
    cf::variant<int, Cat, Animal*> leader;
    cf::map<int, Animal*> members;
    cf::optional<Collar> collar;
    __device__ void visit(Sum& add) override {
        add(5), add(legs++);
        if (int* number = cf::get_if<0>(&leader)) add((*number)++);
        if (Animal* cat = cf::get_if<1>(&leader)) cat->visit(add);
        if (Animal** other = cf::get_if<2>(&leader)) (*other)->visit(add);
        for (auto& entry : members) entry.value->visit(add);
        if (collar) visit_as<Tagged>(*collar, add);
    }

    // Not inlined, so that the call goes through the table even where the class is known.
    template <class Base>
    static __device__ __noinline__ void visit_as(Base& object, Sum& add) {
        object.visit(add);
    }
};
